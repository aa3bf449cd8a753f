package expr

// maxField and maxOutput bound the fields and the output's sides of a valid convolution.
const maxField, maxOutput = 1 << 24, 1 << 48

// Conv is the scope of a convolution: the columns of its shape, and its terms.
var Conv = NewScope([]Variable{
	{"n", "batch size", Expr{}, 1, maxField},
	{"c", "input channels", Expr{}, 1, maxField},
	{"h", "input height", Expr{}, 1, maxField},
	{"w", "input width", Expr{}, 1, maxField},
	{"m", "output channels", Expr{}, 1, maxField},
	{"kh", "kernel height", Expr{}, 1, maxField},
	{"kw", "kernel width", Expr{}, 1, maxField},
	{"sh", "vertical stride", Expr{}, 1, maxField},
	{"sw", "horizontal stride", Expr{}, 1, maxField},
	{"ph", "top padding", Expr{}, 0, maxField},
	{"pw", "left padding", Expr{}, 0, maxField},
	{"groups", "groups", Expr{}, 1, maxField},
	{"dh", "vertical dilation", Expr{}, 1, maxField},
	{"dw", "horizontal dilation", Expr{}, 1, maxField},
	{"pb", "bottom padding", Expr{}, -maxField, maxField},
	{"pr", "right padding", Expr{}, -maxField, maxField},
	{"transposed", "1 if transposed, else 0", Expr{}, 0, 1},
	{"oph", "vertical output padding", Expr{}, 0, maxField},
	{"opw", "horizontal output padding", Expr{}, 0, maxField},

	{"oh", "output height", MustParse("(1-transposed)*((h+ph+pb-dh*(kh-1)-1)/sh+1) + transposed*((h-1)*sh+dh*(kh-1)+1-ph-pb+oph)"), 1, maxOutput},
	{"ow", "output width", MustParse("(1-transposed)*((w+pw+pr-dw*(kw-1)-1)/sw+1) + transposed*((w-1)*sw+dw*(kw-1)+1-pw-pr+opw)"), 1, maxOutput},
	{"cin", "input channels of one group", MustParse("c / groups"), 1, maxField},
	{"cout", "output channels of one group", MustParse("m / groups"), 1, maxField},
	{"pixels", "output pixels", MustParse("oh * ow"), 1, maxOutput},
	{"area", "input pixels", MustParse("h * w"), 1, maxOutput},
	{"taps", "kernel area", MustParse("kh * kw"), 1, maxOutput},
	{"stride", "stride area", MustParse("sh * sw"), 1, maxOutput},
	{"dilation", "dilation area", MustParse("dh * dw"), 1, maxOutput},
	{"cin8", "cin rounded up to a multiple of 8", MustParse("(cin + 7) / 8 * 8"), 8, maxField},
	{"cout8", "cout rounded up to a multiple of 8", MustParse("(cout + 7) / 8 * 8"), 8, maxField},
	{"cout16", "cout rounded up to a multiple of 16", MustParse("(cout + 15) / 16 * 16"), 16, maxField},
	{"ow8", "ow rounded up to a multiple of 8", MustParse("(ow + 7) / 8 * 8"), 8, maxOutput},
	{"tiles4", "4x4 tiles that cover the output", MustParse("((oh + 3) / 4) * ((ow + 3) / 4)"), 1, maxOutput},
	{"tiles6", "6x6 tiles that cover the output", MustParse("((oh + 5) / 6) * ((ow + 5) / 6)"), 1, maxOutput},
	{"padding", "top and left padding together", MustParse("ph + pw"), 0, 2 * maxField},
	{"asymmetry", "0 if the padding is symmetric", MustParse("(pb - ph) * (pb - ph) + (pr - pw) * (pr - pw)"), 0, 1 << 51},
	{"cin_mod8", "input channels past the last full vector of 8", MustParse("cin % 8"), 0, 7},
	{"cout_mod8", "output channels past the last full vector of 8", MustParse("cout % 8"), 0, 7},
	{"cin_mod16", "input channels past the last full vector of 16", MustParse("cin % 16"), 0, 15},
	{"cout_mod16", "output channels past the last full vector of 16", MustParse("cout % 16"), 0, 15},
})
