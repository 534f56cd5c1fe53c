"""The frozen values and errors that the other packages pass around."""
