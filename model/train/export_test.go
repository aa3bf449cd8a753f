package train

// For tests outside the package, which can import the server that imports it.
var (
	CARTModel      = cartModel
	FormulaSamples = formulaSamples
	ByKernel       = byKernel
)
