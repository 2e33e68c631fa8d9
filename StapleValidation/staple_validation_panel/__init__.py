"""The panel and logic of the StapleValidation module."""
