"""What `whyoom fix` has to ask of the job's own interpreter.

`watch` runs inside a simulated job, and notes what it asks of its libraries. `__main__` runs
afterwards, and says for each remedy where in the user's files or command it would go.
"""
