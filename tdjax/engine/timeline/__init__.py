"""The steps at which a run pauses, and what it puts by there."""
