package dedicated

import "github.com/quorlock/quorlock/driver"

// Result is a rueidis.RedisResult or a valkey.ValkeyResult.
type Result[M any] interface {
	ToMessage() (M, error)
}

// Message is a pointer to a rueidis.RedisMessage or a valkey.ValkeyMessage.
type Message[M any] interface {
	*M
	IsNil() bool
	IsString() bool
	IsInt64() bool
	IsBool() bool
	IsArray() bool
	IsMap() bool
	ToInt64() (int64, error)
	ToBool() (bool, error)
	ToString() (string, error)
	ToArray() ([]M, error)
	ToMap() (map[string]M, error)
}

// ReadReplies converts a pipeline's results. broken returns a result's error unless that is the server's answer.
func ReadReplies[R Result[M], M any, P Message[M]](results []R, replies []driver.Reply, broken func(R) error) error {
	var message M
	for i, result := range results {
		if err := broken(result); err != nil {
			return err
		}
		message, _ = result.ToMessage()
		replies[i] = toReply[M, P](&message)
	}
	return nil
}

func toReply[M any, P Message[M]](message P) driver.Reply {
	switch {
	case message.IsNil():
		return driver.Reply{}
	case message.IsInt64():
		n, _ := message.ToInt64()
		return driver.Reply{Kind: driver.Integer, Int: n}
	case message.IsBool():
		if yes, _ := message.ToBool(); yes {
			return driver.Reply{Kind: driver.Integer, Int: 1}
		}
		return driver.Reply{Kind: driver.Integer}
	case message.IsArray():
		values, _ := message.ToArray()
		items := make([]driver.Reply, len(values))
		for i := range values {
			items[i] = toReply[M, P](&values[i])
		}
		return driver.Reply{Kind: driver.Array, Items: items}
	case message.IsMap():
		values, _ := message.ToMap()
		items := make([]driver.Reply, 0, 2*len(values))
		for key, value := range values {
			items = append(items, driver.Reply{Kind: driver.String, Text: key}, toReply[M, P](&value))
		}
		return driver.Reply{Kind: driver.Array, Items: items}
	}

	// For an error this is the server's whole text, whereas the error itself has lost its "ERR".
	text, err := message.ToString()
	if err != nil {
		return driver.Reply{Kind: driver.Failure, Text: text}
	}
	// A verbatim string, such as INFO's, starts with its format.
	const format = len("txt:")
	if !message.IsString() && len(text) >= format && text[format-1] == ':' {
		text = text[format:]
	}
	return driver.Reply{Kind: driver.String, Text: text}
}
