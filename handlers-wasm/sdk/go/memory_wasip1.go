package actiond

import (
	"strings"
	"unsafe"
)

// The host asks for memory in the middle of a call, when Go's collector must not run. So all that crosses
// the boundary is put in an arena beside Go's heap, where nothing moves.
var arena struct{ start, next, end uint32 }

const pageSize = 64 << 10

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

// The host only ever asks for new blocks, since its strings are already UTF-8.
//
//go:wasmexport cabi_realloc
func cabiRealloc(_, _, _, size uint32) uint32 { return allocate(size) }

func allocate(size uint32) uint32 {
	size = (size + 7) &^ 7
	if arena.next == 0 || size > arena.end-arena.next {
		// The spare room lets later answers of about this size use the block again.
		room := ((size+size/4)/pageSize + 2) * pageSize
		arena.next = uint32(uintptr(sbrk(uintptr(room))))
		if arena.next == 0 {
			panic("out of memory")
		}
		arena.start, arena.end = arena.next, arena.next+room
	}
	arena.next += size
	return arena.next - size
}

// release frees what was allocated after arena.next was mark, as far as that is in the newest block.
func release(mark uint32) {
	arena.next = max(mark, arena.start)
}

func memoryAt(address, length uint32) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), length)
}

func word(address uint32) *uint32 { return (*uint32)(unsafe.Add(nil, address)) }

// A string or a list is an address and a length, of four bytes each.
func loadBytes(address uint32) []byte {
	if *word(address + 4) == 0 {
		return nil
	}
	return memoryAt(*word(address), *word(address + 4))
}

func loadString(address uint32) string { return string(loadBytes(address)) }

// loadPairs reads a list of pairs of strings.
func loadPairs(address uint32) []Header {
	pairs := make([]Header, *word(address + 4))
	for index := range pairs {
		pair := *word(address) + 16*uint32(index)
		pairs[index] = Header{loadString(pair), loadString(pair + 8)}
	}
	return pairs
}

func lower[Bytes string | []byte](bytes Bytes) (address, length uint32) {
	length = uint32(len(bytes))
	address = allocate(length)
	copy(memoryAt(address, length), bytes)
	return address, length
}

// Text that is not UTF-8 would trap.
func lowerString(text string) (address, length uint32) {
	return lower(strings.ToValidUTF8(text, "\ufffd"))
}

func storeString(address uint32, text string) { *word(address), *word(address + 4) = lowerString(text) }
