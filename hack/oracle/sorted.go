package main

import (
	"cmp"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// cel-go iterates maps in random order. This adapter picks, of all those orders, the one that we
// use, so that results can be compared.
type sortingAdapter struct{}

func (a sortingAdapter) NativeToValue(value any) ref.Val {
	switch v := value.(type) {
	case map[string]any:
		return &sortedMap{types.NewStringInterfaceMap(a, v)}
	case map[ref.Val]ref.Val:
		return &sortedMap{types.NewRefValMap(a, v)}
	case []any:
		return types.NewDynamicList(a, v)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

type sortedMap struct{ traits.Mapper }

var keyOrder = []ref.Type{
	types.NullType, types.BoolType, types.IntType, types.UintType, types.DoubleType,
	types.DurationType, types.TimestampType, types.TypeType,
}

func rank(key ref.Val) int {
	if key.Type() == types.StringType {
		return len(keyOrder) + 1
	}
	if index := slices.Index(keyOrder, key.Type()); index >= 0 {
		return index
	}
	return len(keyOrder)
}

func (m *sortedMap) Iterator() traits.Iterator {
	var keys []ref.Val
	for each := m.Mapper.Iterator(); each.HasNext() == types.True; {
		keys = append(keys, each.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if ordered, ok := a.(traits.Comparer); ok && rank(a) == rank(b) {
			sign, _ := ordered.Compare(b).(types.Int)
			return int(sign)
		}
		return cmp.Compare(rank(a), rank(b))
	})
	return types.NewRefValList(sortingAdapter{}, keys).Iterator()
}

func (m *sortedMap) IsZeroValue() bool { return m.Size() == types.IntZero }
