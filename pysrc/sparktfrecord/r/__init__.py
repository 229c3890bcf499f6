"""What the R package calls. R holds no format logic; it only hands over vectors."""
