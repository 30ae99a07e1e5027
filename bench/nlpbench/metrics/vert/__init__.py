"""VERT (Krantz, 2018): sentence similarity and Word Mover's Distance in one score."""
