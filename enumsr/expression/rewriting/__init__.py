"""Identities, and other spellings of the same function."""
