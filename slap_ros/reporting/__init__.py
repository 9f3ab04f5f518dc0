"""What people read: the report, drawn boxes, and the record of what served when."""
