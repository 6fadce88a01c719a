"""What the experiment scripts import. Nothing here is run by itself."""
