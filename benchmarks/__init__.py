"""Speed against rivals, on equal cores and at equal accuracy."""
