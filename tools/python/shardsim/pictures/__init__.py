"""Pictures of results, drawn with Altair and vl-convert."""
