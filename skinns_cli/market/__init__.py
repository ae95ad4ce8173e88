"""Option data: readers, cleaning and the simulator."""
