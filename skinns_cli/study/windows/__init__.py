"""What each window is fitted and scored on, under every design."""
