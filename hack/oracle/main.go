// Command oracle answers, a line of JSON for a line of JSON, what cel-go and Masterminds/semver
// make of an input. run.py builds and drives it.
package main

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"os"
	"strconv"
	"strings"
	_ "time/tzdata"

	"github.com/Masterminds/semver/v3"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
)

const costLimit = 1_000_000

// cel-go's cost tracker panics when the list of sort, sortBy or distinct is an error. Such an
// expression is run again untracked, to learn what it means.
const costTrackerPanic = "internal error: interface conversion: "

// A request either replaces the bindings, or asks one question.
type request struct {
	Bindings   map[string]any
	Expression *string
	Version    string
	Constraint *string
	Other      *string
}

type answer struct {
	Outcome string `json:"outcome"`
	Value   any    `json:"value"`
	Cost    uint64 `json:"cost"`
	Message string `json:"message"`
}

func main() {
	var env *cel.Env
	var bindings map[string]any
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	encoder := json.NewEncoder(out)
	for decoder := json.NewDecoder(os.Stdin); decoder.More(); {
		var r request
		must(decoder.Decode(&r))
		switch {
		case r.Bindings != nil:
			bindings, env = r.Bindings, environment(r.Bindings)
		case r.Expression != nil:
			must(encoder.Encode(evaluate(env, *r.Expression, bindings)))
		case r.Constraint != nil:
			must(encoder.Encode(result(check(r.Version, *r.Constraint))))
		case r.Other != nil:
			must(encoder.Encode(result(compare(r.Version, *r.Other))))
		}
	}
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func environment(bindings map[string]any) *cel.Env {
	options := []cel.EnvOption{
		cel.CustomTypeAdapter(sortingAdapter{}),
		cel.OptionalTypes(), ext.Strings(), ext.Lists(), ext.Sets(), ext.Math(), ext.Encoders(), ext.Bindings(),
	}
	for name := range bindings {
		kind := cel.DynType
		if name == "identity" {
			kind = cel.MapType(cel.StringType, cel.StringType)
		}
		options = append(options, cel.Variable(name, kind))
	}
	env, err := cel.NewEnv(options...)
	must(err)
	return env
}

func evaluate(env *cel.Env, expression string, bindings map[string]any) answer {
	tree, issues := env.Compile(expression)
	if issues.Err() != nil {
		return answer{Outcome: "refused", Message: issues.Errors()[0].Message}
	}
	program, err := env.Program(tree, cel.CostLimit(costLimit))
	if err != nil {
		return answer{Outcome: "refused", Message: err.Error()}
	}
	value, details, err := program.Eval(bindings)
	if err != nil && strings.HasPrefix(err.Error(), costTrackerPanic) {
		program, err = env.Program(tree)
		must(err)
		value, details, err = program.Eval(bindings)
	}
	a := answer{Outcome: "value"}
	if cost := details.ActualCost(); cost != nil {
		a.Cost = *cost
	}
	if err != nil {
		a.Outcome, a.Message = classify(err.Error()), err.Error()
	} else {
		a.Value = tagged(value)
	}
	return a
}

func classify(message string) string {
	for _, prefix := range []string{"no such key:", "no such attribute", "index out of bounds:"} {
		if strings.HasPrefix(message, prefix) {
			return "missing"
		}
	}
	if strings.Contains(message, "cost limit") {
		return "cost"
	}
	return "error"
}

// tagged keeps the type of a value in its JSON form; answers.py writes ours the same way.
func tagged(value ref.Val) any {
	switch v := value.(type) {
	case types.Null:
		return nil
	case types.Bool, types.String:
		return v.Value()
	case types.Int, types.Uint:
		return map[string]any{v.Type().TypeName(): fmt.Sprint(v.Value())}
	case types.Double:
		if math.IsNaN(float64(v)) {
			return map[string]any{"double": "nan"}
		}
		return map[string]any{"double": strconv.FormatUint(math.Float64bits(float64(v)), 16)}
	case types.Bytes:
		return map[string]any{"bytes": base64.StdEncoding.EncodeToString(v)}
	case types.Duration:
		return map[string]any{"duration": v.Duration.String()}
	case types.Timestamp:
		return map[string]any{"timestamp": []int64{v.Unix(), int64(v.Nanosecond())}}
	case *types.Optional:
		if !v.HasValue() {
			return map[string]any{"optional": []any{}}
		}
		return map[string]any{"optional": []any{tagged(v.GetValue())}}
	case ref.Type:
		return map[string]any{"type": v.TypeName()}
	case traits.Mapper:
		entries := []any{}
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			entries = append(entries, []any{tagged(key), tagged(v.Get(key))})
		}
		return map[string]any{"map": entries}
	case traits.Lister:
		items := []any{}
		for each := v.Iterator(); each.HasNext() == types.True; {
			items = append(items, tagged(each.Next()))
		}
		return items
	}
	return map[string]any{"unknown": fmt.Sprint(value)}
}

func result(value any, err error) answer {
	if err != nil {
		return answer{Outcome: "error", Message: err.Error()}
	}
	return answer{Outcome: "value", Value: value}
}

func check(version, constraint string) (any, error) {
	v, err := semver.NewVersion(version)
	if err != nil {
		return nil, err
	}
	c, err := semver.NewConstraint(constraint)
	if err != nil {
		return nil, err
	}
	return c.Check(v), nil
}

func compare(version, other string) (any, error) {
	v, err := semver.NewVersion(version)
	if err != nil {
		return nil, err
	}
	o, err := semver.NewVersion(other)
	if err != nil {
		return nil, err
	}
	return v.Compare(o), nil
}
