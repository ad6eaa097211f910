"""What makes a run trustworthy and repeatable: pins, the seal, the store and the audit."""
