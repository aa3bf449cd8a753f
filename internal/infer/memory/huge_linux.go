package memory

import "golang.org/x/sys/unix"

// adviseHugePages spares memory that is about to be written a fault for each small page.
func adviseHugePages(bytes []byte) { _ = unix.Madvise(bytes, unix.MADV_HUGEPAGE) } // it is only advice
