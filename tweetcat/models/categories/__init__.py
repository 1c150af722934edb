"""Category selection, and the labels that posts get from their hashtags."""
