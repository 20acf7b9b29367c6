"""What back ends share to run a model: downloads, devices, ONNX, torch, HTTP and retries."""
