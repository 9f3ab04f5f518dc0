"""The road and weather condition, which two cameras teach each other."""
