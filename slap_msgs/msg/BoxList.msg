Box[] boxes
