"""The measurements of a scaling study: short trials on chosen cores, and timed all-reduces."""
