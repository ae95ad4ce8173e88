"""The rules for what is dropped, set aside or refused."""
