"""Finding the function at fault, and the cause that findings share."""
