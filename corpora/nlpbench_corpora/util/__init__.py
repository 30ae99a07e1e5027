"""File system utilities: hashing, atomic writes, the file cache, and the data and cache directories."""
