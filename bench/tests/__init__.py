"""Tests of scripts/gpu-check and scripts/compare: `scripts/test-python bench/tests`."""
