"""What every layer needs: errors, named choices, threads, progress and temporary storage."""
