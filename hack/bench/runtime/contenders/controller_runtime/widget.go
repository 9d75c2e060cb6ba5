package main

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "bench.example", Version: "v1"}

type WidgetSpec struct {
	Revision int64             `json:"revision"`
	Settings map[string]string `json:"settings"`
}

type WidgetStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              WidgetSpec   `json:"spec"`
	Status            WidgetStatus `json:"status"`
}

type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Widget `json:"items"`
}

func (w Widget) clone() Widget {
	w.ObjectMeta = *w.ObjectMeta.DeepCopy()
	w.Spec.Settings = maps.Clone(w.Spec.Settings)
	return w
}

func (w *Widget) DeepCopyObject() runtime.Object {
	clone := w.clone()
	return &clone
}

func (l *WidgetList) DeepCopyObject() runtime.Object {
	clone := WidgetList{l.TypeMeta, *l.ListMeta.DeepCopy(), slices.Clone(l.Items)}
	for i, item := range l.Items {
		clone.Items[i] = item.clone()
	}
	return &clone
}
