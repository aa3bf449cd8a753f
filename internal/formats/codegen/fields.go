package codegen

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/convtune/convtune/conv"
	"github.com/convtune/convtune/profile"
)

// Field is a member of the Shape of an operator other than convolution.
type Field struct{ Member, Comment string }

var (
	notInIdentifier = regexp.MustCompile(`\W+`)
	anyName         = regexp.MustCompile(`[\pL\pN_]+`)
)

// words returns a pattern that matches any of a list in whole.
func words(list string) *regexp.Regexp {
	return regexp.MustCompile(`^(` + strings.Join(strings.Fields(list), "|") + `)$`)
}

// What a field can't be called in each language: keywords and, in C, usual macros. A
// local variable can't hide what the templates name either.
var (
	goReserved = words(`break case chan const continue default defer else fallthrough for func go goto if import interface map
		package range return select struct switch type var`)
	cReserved = words(`alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield
		compl complex concept const const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast
		else enum errno explicit export extern false float for friend goto i386 if inline int linux long mutable namespace new noexcept
		noreturn not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict return
		short signed sizeof static static_assert static_cast stderr stdin stdout struct switch template this thread_local throw true try
		typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq
		NULL EOF NAN INFINITY BUFSIZ \w+_t [A-Z0-9_]+_(MAX|MIN|WIDTH|H|BACKENDS) \w+_BACKEND_\w*[^_]`)
	pythonReserved = words(`False None True and as assert async await break class continue def del elif else except finally for from
		global if import in is lambda mro nonlocal not or pass raise return try while with yield`)
	templateNames = words(`s b backend current shape rankings true false int float min max strcmp [a-z]+64 \w+_(add|mul|quo|rem|min|max) \w+_fits_\w*[^_]`)
)

// nameFields gives each field a member of Shape, and each term a local variable.
func (f *File) nameFields(op *profile.Operator) {
	var names []string
	for _, v := range f.scope.Variables {
		names = append(names, v.Name)
	}
	locals := identifiers(names, func(name string) bool { return f.reserved.MatchString(name) || templateNames.MatchString(name) })
	members := slices.Clone(names[:len(op.Fields)])
	for i, name := range members {
		if members[i] = f.member(name); members[i] != name && slices.Contains(names, members[i]) { // m must not pass for M
			members[i] += "_"
		}
	}
	members = identifiers(members, f.reserved.MatchString)
	f.Operator, f.locals, f.members = op.Name, map[string]string{}, map[string]string{}
	for i, name := range names {
		if f.locals[name] = locals[i]; i < len(members) {
			f.members[name], f.Fields = members[i], append(f.Fields, Field{members[i], f.Comment(op.Fields[i].String())})
		}
	}
}

// identifiers keeps the names that can stay. It makes the others plain ASCII, and adds underscores until they are free.
func identifiers(names []string, reserved func(string) bool) []string {
	result := make([]string, len(names))
	for i, name := range names {
		if result[i] = plain(name); result[i] != name || slices.Index(names, name) < i || reserved(name) {
			for reserved(result[i]) || slices.Contains(names, result[i]) || slices.Contains(result[:i], result[i]) {
				result[i] += "_"
			}
		}
	}
	return result
}

// plain returns a name in ASCII, with a letter first.
func plain(name string) string {
	if name = notInIdentifier.ReplaceAllString(name, "_"); name[0] == '_' || name[0] <= '9' {
		return "f" + name
	}
	return name
}

// Local returns code on terms, such as a model's test, with each as its local variable is called.
func (f *File) Local(code string) string {
	return anyName.ReplaceAllStringFunc(code, func(name string) string { return cmp.Or(f.locals[name], name) })
}

// Literal returns a shape as the language writes one of the file's.
func (f *File) Literal(s profile.Shape) string {
	c, isConv := s.(conv.Shape)
	values := strings.Fields(strings.Trim(fmt.Sprint(s.Values()), "[]"))
	if isConv {
		values = f.convValues(c)
	}
	if len(values) == 1 && f.name == "python" {
		values[0] += ","
	}
	return fmt.Sprintf(f.literal, strings.Join(values, ", "))
}
