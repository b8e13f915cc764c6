"""How work meets the machine: devices, batches of runs, and compiled programs."""
