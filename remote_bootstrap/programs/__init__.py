"""A model's programs: one fresh confined process each."""
