package jq

// These bound what a pool holds on to. An emptied map keeps its memory.
const (
	maxKeptObjects = 64
	maxKeptMembers = 50
)

// An objectPool lends the maps of one frame to the next. A feed's frames have
// much the same shape, so each map then has the right size already.
type objectPool struct {
	kept []map[string]any
	// taken counts the first of them that are in use.
	taken int
}

// take returns an empty map, which is valid until reclaim.
func (p *objectPool) take() map[string]any {
	if p.taken == maxKeptObjects {
		return map[string]any{}
	}
	if p.taken == len(p.kept) {
		p.kept = append(p.kept, map[string]any{})
	}
	p.taken++
	return p.kept[p.taken-1]
}

func (p *objectPool) reclaim() {
	for i, object := range p.kept[:p.taken] {
		if len(object) > maxKeptMembers {
			p.kept[i] = map[string]any{}
		} else {
			clear(object)
		}
	}
	p.taken = 0
}
