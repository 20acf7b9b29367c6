"""Keeps each tool's form: what the caller has asked for, and the values that they have given."""
