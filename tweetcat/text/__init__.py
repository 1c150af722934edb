"""Text analysis, shared by training and scoring."""
