// Package compat tests that what a release stored still opens, whole, and that
// what was written for it still works. Each folder of testdata is named after a
// released commit and was written by it, through testdata/record.sh. Never edit one.
package compat
