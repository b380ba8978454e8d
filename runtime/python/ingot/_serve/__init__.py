"""`ingot serve`: NVIDIA Dynamo's front end, and workers that each run one generator."""
