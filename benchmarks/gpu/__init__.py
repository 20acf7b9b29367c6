"""Times the GPU models at their real sizes, with random weights and no network."""
