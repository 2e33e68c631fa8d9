"""Segmentation by sparse coding, a Markov random field and graph cuts."""
