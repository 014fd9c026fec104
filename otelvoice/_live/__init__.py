"""What live tracing of any framework needs: listening to the audio, and writing turns as spans."""
