"""Import from other frameworks, and export to other languages."""
