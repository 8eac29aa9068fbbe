"""Telling experiments apart, so that only runs of the same one are ever pooled."""
