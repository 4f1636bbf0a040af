"""Image corruptions (noise, blur, weather, low light) and a camera noise model, on tensors."""
