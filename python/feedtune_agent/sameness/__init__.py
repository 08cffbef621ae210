"""Shows by experiment whether other settings would train the model on the same samples."""
