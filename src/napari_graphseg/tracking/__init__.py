"""Links the objects of a label series through time, and describes the resulting tracks."""
