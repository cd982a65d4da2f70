"""What every part of the package needs: errors, safe writes, URLs and late imports."""
