"""Model code. These files travel with a checkpoint, so they import only their siblings, torch and transformers."""
