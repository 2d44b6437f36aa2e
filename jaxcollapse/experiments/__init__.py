"""The built-in processes. Each has its plain step, its exact values and its shortcuts."""
