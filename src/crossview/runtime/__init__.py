"""What every layer needs: errors, progress, safe writes, threads and devices."""
