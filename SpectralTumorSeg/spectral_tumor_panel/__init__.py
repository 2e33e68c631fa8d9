"""The SpectralTumorSeg module's logic and the parts of its panel."""
