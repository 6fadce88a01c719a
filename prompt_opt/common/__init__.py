"""What every layer uses: input checks, matrices, compilation, threads, processes and atomic writes."""
