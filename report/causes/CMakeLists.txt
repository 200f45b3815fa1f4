# Each cause has a file here, and a row in causes.h.
